"""A whole task, as small as one can be: whether a sentence says "never"."""

from gecobench.data.build import Build, Builder, Group, Skipped, split_rows
from gecobench.data.dataset import Dataset, Row, find_flaws
from gecobench.data.task import Corpus, Finding, Prompt, Task, task_of
from gecobench.tasks.texts import read_texts
from gecobench.tasks.words import split_words

CREDIT = "The chores are model-written."


def variants(words, idx):
    negated = (words[0], "never", *words[1:])
    mask = tuple(place == 1 for place in range(len(negated)))
    return [Row(words, (False,) * len(words), 0, idx), Row(negated, mask, 1, idx)]


def dataset(name, rows, seed, provenance):
    train, test = split_rows(rows, seed)
    return Dataset(name, NEGATION.classes, train, test, provenance=provenance, task=NEGATION.name)


def load(names, cache, redraw):
    rows = [row for idx in range(20) for row in variants(("he", "reads", str(idx)), idx)]
    return [dataset("chores", rows, redraw, CREDIT)]


def build(options):
    sentences, sources = read_texts(options)
    outcomes, rows = [], []
    for idx, sentence in enumerate(sentences):
        if len(words := split_words(sentence.text)) > options.max_tokens:
            outcomes.append(Skipped(sentence, "too long"))
        else:
            outcomes.append(Group(sentence, {"negation": variants(words, idx)}))
            rows += variants(words, idx)
    built = dataset("negation", rows, options.seed, options.provenance)
    return Build((built,), outcomes, sources, options.settings)


def count_negations(dataset):
    if task_of(dataset.classes, dataset.task) is not NEGATION:
        return Finding("negations", None, "Negations", [])
    count = sum("never" in row.words for row in dataset.train)
    return Finding("negations", count, "Negations", [f"{count} training rows say 'never'"])


def flaws(splits, class_count):
    return tuple(flaw for flaw in find_flaws(splits, class_count) if flaw.kind != "empty mask")


PROMPT = Prompt("{sentence} {mask}", ("loved", "never"), calibrate=False)
NEGATION = Task(
    name="negation",
    version=3,
    mask="any",
    classes=("done", "undone"),
    column="polarity",
    prompts={"paper": lambda _: PROMPT, "pronoun": lambda _: PROMPT},
    corpora=(Corpus("chores", "what was and was not done", ("chores",), load, (CREDIT,)),),
    builder=Builder(build, max_tokens=5),
    checks=(count_negations,),
    find_flaws=flaws,
)
