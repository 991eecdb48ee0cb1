from bs4 import BeautifulSoup

from everlearn import Learner
from pictures import pictures, teach


def test_reprs_stay_short_with_many_classes_and_files():
    learner, images, labels = Learner(encoder="pixels"), pictures("red", 60), [f"class {n % 30}" for n in range(60)]
    assert repr(learner) == "Learner()"
    learned = learner.learn([*images, *[b"text"] * 50], labels=labels + ["other"] * 50)
    assert repr(learned).startswith("Learned(lesson=1, learned=60, skipped=50, classes={'class 0': 2, ")
    assert repr(learner) == "Learner(method='exact', classes=30, images=60)"
    results = [
        learned,
        learner.info(),
        learner.evaluate(pictures("red", 60, 60), labels=labels),
        learner.predict(images),
    ]
    results += [next(learner.predict(images, top=30, nearest=2)), learner.rename("class 0", "first")]
    results += [learner.embed(images), learner.pool(pictures("blue", 30)), learner.suggest()[0]]
    assert max(len(repr(result)) for result in results) < 300
    learner.close()
    assert repr(learner).startswith("Learner(")


def test_an_evaluation_shows_as_html_in_which_names_stay_text(learner):
    name = '<img src=x onerror="alert(1)"> $x$ & </table>'
    teach(learner, red=2, blue=2)
    learner.rename("red", name)
    result = learner.evaluate([*pictures("red", 3, 10), *pictures("blue", 1, 10)], labels=[name, name, "blue", "blue"])
    shown = BeautifulSoup(result._repr_html_(), "html.parser")
    assert "75.0% accuracy" in shown.text and not shown.select("style, script, [onerror]")
    assert [[cell.text for cell in row("td")] for row in shown.tbody("tr")] == [
        ["blue", "2", "100.0%", "50.0%", "0.0%", f"{name} (1)"],
        [name, "2", "66.7%", "100.0%", "0.0%", ""],
    ]
    assert [image["src"][:16] for image in shown("img")] == ["data:image/jpeg;"]
