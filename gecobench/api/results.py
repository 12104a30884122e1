"""What a notebook shows of `Results`: the verdict, and then the ranking."""

from html import escape

from gecobench.results.results import Results


def overview_html(results: Results) -> str:
    """It sets no colour, so it follows the notebook's theme."""
    if results.ranking().empty:
        lines, table = [repr(results)], ""
    else:
        lines, table = results.verdict().splitlines(), results.table("ranking")._repr_html_()
    paragraphs = "".join(f"<p>{escape(line)}</p>" for line in lines)
    # The classes stop MathJax from reading a name with dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{paragraphs}{table}</div>'
