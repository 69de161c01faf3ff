"""The HTML report, in a real browser."""

import shutil
from dataclasses import replace

import pytest
from sample_files import sweep, write_audio, write_sphere

from wl.schema.rows import Hypothesis, Row
from wl.scoring.page import write_page, write_review_page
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
        if rows[0].text is None:
            write_review_page(tmp_path / "page.html", rows, "Review", normalizer, embed_audio=True)
        else:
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


def test_with_no_references_the_page_lists_the_doubtful_rows_first_and_scores_nothing(opened):
    confidences = (0.9, 0.1, 0.5)
    page = opened([replace(each, text=None, confidence=c) for each, c in zip(ROWS, confidences, strict=True)])
    assert listed(page) == ["u2", "u3", "u1"]
    assert texts(page, "article .line")[0] == "transcript show the fares please"
    assert "WER" not in page.inner_text("body")
    page.select_option("#speaker", "ann")
    page.click("article summary")
    page.wait_for_selector("text=hypothesis 2")
    assert listed(page) == ["u1"]


def test_figures_plots_and_speakers_are_drawn(opened):
    page = opened(ROWS)
    assert texts(page, "#headlines b") == ["30.00 %", "30.00 %", "no clear change"]
    assert page.locator("#system-plot .bar").count() == 3
    assert page.locator("#oracle-plot .point").count() == 2
    assert texts(page, "#speakers tbody tr") == ["ann 1 3 33.3 0.0 33.3", "bo 2 7 28.6 42.9 28.6"]
    page.click("#speakers th >> text=corrected")
    assert texts(page, "#speakers td:first-child") == ["bo", "ann"]


@pytest.mark.parametrize(
    ("encoder", "corrected", "headlines", "tone"),
    [
        (["a x"] * 8, ["a b"] * 8, ["50.00 %", "0.00 %", "100.0 %"], "good"),
        (["a b"] * 7 + ["a x"], ["a x"] * 8, ["6.25 %", "50.00 %", "700.0 %"], "bad"),
        (["a b"] * 8, ["a x"] * 8, ["0.00 %", "50.00 %", "50.00 points"], "bad"),
        (["a x"] * 8, ["a x"] * 7 + ["a b"], ["50.00 %", "43.75 %", "no clear change"], None),
    ],
)
def test_the_headline_compares_with_the_best_untrained_system(opened, encoder, corrected, headlines, tone):
    pairs = zip(encoder, corrected, strict=True)
    page = opened([row("u", "a b", "x y", encoder_hypotheses=(Hypothesis(e),), corrected=c) for e, c in pairs])
    assert texts(page, "#headlines b") == headlines
    assert page.locator("#headlines b").last.get_attribute("class") == tone
    assert "WER, encoder's Whisper, untuned" in page.inner_text("#headlines")
    assert "WERR against the best untrained system" in page.inner_text("#notes")


def test_chinese_is_shown_and_searched_by_character(opened):
    page = opened(
        [
            row("u", "今天天气很好，打开app", "今天天汽很好打开阿婆", corrected="今天天汽很好打开 app"),
            row("v", "好" * 11, "好" * 11, corrected="好" * 11),
        ]
    )
    assert texts(page, "#headlines div")[:2] == ["15.00 % CER, first pass", "5.00 % CER, corrected"]
    assert "WER " not in page.inner_text("body")
    page.fill("#search", "很好，打开 App")
    assert texts(page, "article > .line > :nth-child(2)")[::2] == ["今天天气很好打开app", "今天天气 汽很好打开app"]


def test_a_click_on_an_error_lists_its_utterances_until_it_is_cleared(opened):
    rows = [
        row("fixed", "a fare to rome", "to fare to rome", corrected="a fare to rome"),
        row("left", "a fare and a seat", "to fare and to seat", corrected="to fare and to seat"),
        row("new", "a fare", "a fare", corrected="to fare"),
        row("same words", "to a town", "to a town", corrected="to a town"),
    ]
    page = opened(rows)
    page.fill("#search", "town")
    for kind, times, ids in [("fixed", 1, ["fixed"]), ("introduced", 1, ["new"]), ("remaining", 3, ["left", "new"])]:
        assert texts(page, f"#{kind} tbody tr") == [f"a to {times}"]
        page.click(f"#{kind} td button")
        assert listed(page) == ids
    assert texts(page, "#chosen > span") == ["Errors left: a to"]
    page.click("#chosen")
    assert (len(listed(page)), page.is_visible("#chosen")) == (4, False)


def test_controls_and_list_agree_after_going_back(opened, tmp_path):
    page = opened(ROWS)
    page.click("#remaining td >> text=yolk")
    page.select_option("#filter", "Helped")
    page.fill("#search", "from")
    page.press("#search", "Enter")
    (tmp_path / "other.html").write_text("elsewhere")
    page.goto((tmp_path / "other.html").as_uri())
    page.go_back()
    assert (page.input_value("#filter"), page.input_value("#search"), listed(page)) == ("Helped", "from", ["u3"])
    assert page.is_visible("#chosen")


@pytest.mark.parametrize("normalizer", ["basic", "paper", "none"])
def test_search_finds_hypotheses_and_sees_past_punctuation(opened, normalizer):
    page = opened(
        [row("u", "John's round-trip, $1,000", "john", "a rare word"), row("v", "trip round", "x")], normalizer
    )
    for query in ("Round-Trip", "rare", "john’s", "$1,000"):
        page.fill("#search", query)
        assert listed(page) == ["u"], query


def test_focus_follows_the_keyboard(opened, tmp_path):
    audio = write_audio(tmp_path / "a.wav", sweep(1))
    page = opened([replace(ROWS[1], id=f"u{n}", audio=None if n else audio) for n in range(60)])
    for pressed, focused in [
        (".play", "audio"),
        ("#speakers th:last-child button", "#speakers th:last-child button"),
        ("#more", "article:nth-child(51)"),
        ("#introduced td button >> nth=0", "#utterances"),
        ("#chosen", "#search"),
    ]:
        page.press(pressed, "Enter")
        assert page.locator(f"{focused}:focus").count() == 1, pressed


@pytest.mark.parametrize("width", [390, 1280])
def test_long_names_and_small_screens_leave_the_figures_readable(opened, width):
    page = opened([replace(each, speaker=each.speaker[0] * 128, parts={"decoder": "", "llm": ""}) for each in ROWS])
    page.set_viewport_size({"width": width, "height": 800})
    page.reload()
    boxes = page.locator("svg text").evaluate_all("(all) => all.map((text) => text.getBoundingClientRect().toJSON())")
    assert min(box["height"] for box in boxes) >= 12
    assert max(box["right"] for box in boxes) <= width
    for selector in ("html", "#speakers"):
        assert page.locator(selector).evaluate("(node) => node.scrollWidth <= node.clientWidth"), selector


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


def played(page):
    """Press the first `listen`, and give the length of what plays."""
    page.click(".play")
    return page.locator("audio").last.evaluate("async (audio) => (await audio.play(), audio.duration)")


@pytest.fixture
def unplayable(tmp_path):
    """Rows whose files have names that browsers know, and contents that they do not."""
    files = [
        write_sphere(tmp_path / "timit.WAV", (sweep(2) * 32767).astype("int16")),
        write_audio(tmp_path / "adpcm.wav", sweep(2), "adpcm_ms"),
        write_audio(tmp_path / "alac.m4a", sweep(2), "alac"),
    ]
    return [replace(ROWS[0], id=file.name, audio=file) for file in files]


@pytest.mark.parametrize(
    ("embed", "start", "end", "seconds", "address"),
    [(True, None, None, 31, "data:"), (True, 1, 2, 1, "data:"), (False, 1, 2, 31, "clip%20%231.wav#t=1.000,2.000")],
)
def test_audio_plays(opened, tmp_path, embed, start, end, seconds, address):
    audio = write_audio(tmp_path / "clip #1.wav", sweep(31))
    rows = [replace(ROWS[0], audio=audio, start=start, end=end), replace(ROWS[1], audio=tmp_path / "gone.wav")]
    page = opened(rows, embed_audio=embed)
    assert played(page) == pytest.approx(seconds, abs=0.15)
    assert page.get_attribute("audio", "src").startswith(address)
    assert "not found: 1" in page.inner_text("#list-notes")


def test_formats_that_browsers_lack_play_when_embedded_and_get_no_dead_player_otherwise(opened, unplayable):
    page = opened(unplayable)
    assert [played(page) for _ in unplayable] == pytest.approx([2, 2, 2], abs=0.3)
    page = opened(unplayable, embed_audio=False)
    assert page.locator(".play").count() == 0
    assert "browsers cannot play their files: 3" in page.inner_text("#list-notes")


def test_the_room_for_audio_goes_to_rows_with_errors_first(opened, tmp_path, monkeypatch):
    monkeypatch.setattr("wl.scoring.page_audio.EMBEDDED_BYTES", 1)
    audio = write_audio(tmp_path / "a.flac", sweep(1), "flac")
    page = opened([replace(each, audio=audio) for each in ROWS])
    for _ in ROWS:
        played(page)
    sources = [player.get_attribute("src")[:6] for player in page.locator("audio").all()]
    assert dict(zip(listed(page), sources, strict=True)) == {"u2": "data:a", "u3": "a.flac", "u1": "a.flac"}


def test_a_link_that_leads_nowhere_says_so(browser, tmp_path):
    rows = [replace(ROWS[0], audio=write_audio(tmp_path / "a.wav", sweep(1)))]
    write_page(tmp_path / "page.html", rows, evaluate(rows), embed_audio=False)
    rows[0].audio.unlink()
    with browser.new_page() as page:
        page.goto((tmp_path / "page.html").as_uri())
        page.click(".play")
        assert "audio is not where" in page.inner_text("[role=alert]")
