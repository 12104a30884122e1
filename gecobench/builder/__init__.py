"""What every task's builder needs: reading English text, and saving what was built."""
