"""Tables of a run with several tasks: the ranking with a column for each, and how they agree."""

from collections.abc import Iterator

import pandas as pd

from gecobench.report.column import Column, number, text
from gecobench.report.table import Table
from gecobench.report.tables.parts import best, method_names
from gecobench.report.tables.rankings import rank_spans, ranking_notes
from gecobench.results.results import Results
from gecobench.results.wording import by_task_caption, hundredths, method_notes, part_title, several


def by_task(results: Results) -> Iterator[Table]:
    run, overall = results.description, results.overall
    if not (run.has_several_tasks and overall.classifiers):
        return
    ranking = results.ranking()
    data = ranking.filter(regex="^(rank|method|score|p_holm|twin_test.*|task_.*)$")
    ranked = data["rank"].notna().tolist()

    def scores(heading: str, column: str) -> Column:
        return best(number(heading, data[column]), overall.metric, ranked, [0] * len(data))

    columns = [
        Column("Rank", rank_spans(ranking), data["rank"].astype(float).tolist(), is_key=True),
        method_names(results, data),
        scores("Overall", "score"),
        *(scores(part_title(run, part), f"task_{part}") for part in overall.by_part),
    ]
    if has_twins := data["twin_test"].notna().any():
        columns.append(number("Twin test", data["twin_test"], hundredths))
    caption = by_task_caption(run, overall.metric.title, has_twins=has_twins)
    sections = [f"Over {several(overall.by_part.shape[1], 'task')}"] * len(data)
    notes = [*ranking_notes(results), *method_notes(run, data["method"])]
    yield Table("suite", "Ranking by task", caption, data, sections, columns, notes)


def agreement(results: Results) -> Iterator[Table]:
    run, overall = results.description, results.overall
    if not run.has_several_tasks or len(taus := overall.agreement) < 2 or len(overall.ties) < 3:
        return
    data = pd.DataFrame({"task": taus.index}).join(taus.add_prefix("task_"), on="task")
    columns = [
        text("Task", (part_title(run, part) for part in taus)),
        *(number(part_title(run, part), taus[part], hundredths) for part in taus),
    ]
    caption = (
        f"Kendall's tau between two tasks' orders of all {len(overall.ties)} ranked methods: 1 is "
        "the same order, 0 an unrelated one, and −1 the reverse."
    )
    sections = ["Kendall's tau"] * len(data)
    yield Table("task-orders", "How far the tasks agree", caption, data, sections, columns)
