import shutil

import pytest

from tests.audits.scripted import CHAT_TEMPLATE


@pytest.fixture(scope="session")
def tiny_chat_model(tiny_model, tmp_path_factory):
    """The folder of a random chat model that reads 8,192 tokens, about one a letter."""
    folder = tmp_path_factory.mktemp("chat") / "tiny-chat"
    shutil.copytree(tiny_model("gpt2", max_position_embeddings=8192), folder)
    (folder / "chat_template.jinja").write_text(CHAT_TEMPLATE)
    return folder
