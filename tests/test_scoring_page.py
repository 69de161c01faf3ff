"""The HTML report, in a real browser."""

import shutil
import wave
from dataclasses import replace

import pytest

from wl.schema.rows import Hypothesis, Row
from wl.scoring.page import write_page
from wl.scoring.report import evaluate

MARKUP = "</script><!--<b>bold</b> &amp; $title"


def row(id, text, *hypotheses, **fields):
    return Row(id=id, text=text, hypotheses=tuple(map(Hypothesis, hypotheses)), **fields)


ROWS = [
    row("u1", "fly to boston", "fly two boston", "fly to austin", corrected="fly to boston", speaker="ann"),
    row("u2", "show me the fares", "show me the fares", corrected="show the fares please", speaker="bo"),
    row("u3", "from new york", "from knew yolk", corrected="from new yolk", speaker="bo", confidence=float("nan")),
]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def opened(browser, tmp_path):
    """Write a page and open it. A script error, or anything that its security policy blocks, fails the test."""
    page, problems = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))

    def open_page(rows, normalizer="basic", **options):
        write_page(tmp_path / "page.html", rows, evaluate(rows, normalizer), **options)
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield open_page
    page.close()
    assert problems == []


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]


def listed(page):
    return texts(page, "article .about b")


def test_figures_plots_and_speakers_are_drawn(opened):
    page = opened(ROWS)
    assert texts(page, "#headlines b") == ["30.00 %", "30.00 %", "0.0 %"]
    assert page.locator("#system-plot .bar").count() == 3
    assert page.locator("#oracle-plot .point").count() == 2
    assert texts(page, "#speakers tbody tr") == ["ann 1 3 33.3 0.0 33.3", "bo 2 7 28.6 42.9 28.6"]
    page.click("#speakers th >> text=corrected")
    assert texts(page, "#speakers td:first-child") == ["bo", "ann"]


def test_a_half_mended_error_is_neither_fixed_nor_introduced(opened):
    page = opened(ROWS)
    assert texts(page, "#fixed tbody tr") == ["to two 1"]
    assert texts(page, "#introduced tbody tr") == ["me 1", "please 1"]
    assert "york yolk 1" in texts(page, "#remaining tbody tr")


def test_the_list_can_be_sorted_filtered_searched_and_unfolded(opened):
    page = opened(ROWS)
    assert listed(page) == ["u2", "u3", "u1"]
    assert texts(page, "article:first-child :is(.deleted, .inserted)") == ["me", "please"]
    page.select_option("#order", "By id")
    page.select_option("#filter", "Helped")
    assert listed(page) == ["u1", "u3"]
    page.click("#speakers td >> text=bo")
    assert listed(page) == ["u2", "u3"]
    page.select_option("#speaker", "")
    page.fill("#search", "Two Boston")
    assert listed(page) == ["u1"]
    page.click("summary")
    page.wait_for_selector("details .line")
    assert texts(page, "details .substituted") == ["two", "two", "austin"]


def test_transcripts_stay_text(opened):
    page = opened([row(MARKUP, MARKUP, "x", corrected=MARKUP, speaker=MARKUP)], "none", title=MARKUP)
    for selector in ("h1", "article .about b", "#speakers td", "article .line > :nth-child(2)", "#fixed del"):
        assert texts(page, selector)[0] == MARKUP
    assert page.locator("b:text-is('bold')").count() == 0


@pytest.mark.parametrize("only", [row("u", "a b", "a x"), row("u", "a b", corrected="a x")])
def test_a_page_needs_only_one_system(opened, only):
    page = opened([only])
    assert texts(page, "#headlines b") == ["50.00 %"]
    assert texts(page, "#confusions tbody tr") == ["b x 1"]
    assert page.locator("#speakers").is_hidden()


def test_ten_thousand_rows_are_searchable_but_drawn_as_needed(opened):
    page = opened([replace(ROWS[n % 3], id=f"u{n}") for n in range(10_000)])
    page.click("#more")
    assert len(listed(page)) == 100
    page.fill("#search", "u9999")
    assert listed(page) == ["u9999"]


def test_a_list_that_is_cut_says_so(opened, monkeypatch):
    monkeypatch.setattr("wl.scoring.page.MAX_LISTED", 2)
    page = opened(ROWS)
    assert len(listed(page)) == 2
    assert "Only the first 2 utterances" in page.inner_text("#list-notes")


@pytest.mark.parametrize(
    ("embed", "start", "end", "seconds", "address"),
    [(True, None, None, 3, "data:"), (True, 1, 2, 1, "data:"), (False, 1, 2, 3, "clip%20%231.wav#t=1.000,2.000")],
)
def test_audio_plays(opened, tmp_path, embed, start, end, seconds, address):
    audio = tmp_path / "clip #1.wav"
    with wave.open(str(audio), "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(bytes(3 * 32000))
    rows = [replace(ROWS[0], audio=audio, start=start, end=end), replace(ROWS[1], audio=tmp_path / "gone.wav")]
    page = opened(rows, embed_audio=embed)
    page.click(".play")
    player = page.locator("audio")
    assert player.evaluate("async (audio) => (await audio.play(), audio.duration)") == seconds
    assert player.get_attribute("src").startswith(address)
    assert "not found: 1" in page.inner_text("#list-notes")
