"""What users hold and call. It joins the packages below, and nothing but `cli` imports it."""
