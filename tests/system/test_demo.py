from helpers import cli, table


def test_the_odd_visitor_comes_first_and_weather_gives_nothing(page, tmp_path):
    assert f"Page: {tmp_path}/index.html" in cli("demo", "-o", tmp_path).stdout
    events, videos = table(tmp_path / "events.csv"), table(tmp_path / "videos.csv")
    assert {row["camera"] for row in videos} == {"site/gate", "site/yard"}
    assert sorted(row["video"] for row in events) == sorted(
        row["video"] for row in videos if "yard_20260503" not in row["video"]
    )
    odd = max(events, key=lambda row: float(row["unusual"] or 0))
    assert odd["started"].startswith("2026-05-06") and "03:12" in odd["started"]
    # The clock's digits, if taken for part of a passer-by, would make some of them unusual too.
    assert [row for row in events if row["reason"]] == [odd]
    page.goto((tmp_path / "index.html").as_uri())
    assert page.locator("section.attention").count() == 0
    assert page.locator("#news figure").first.get_attribute("data-id") == odd["event"]
    row, tick = (page.locator(each).first.bounding_box() for each in (".row", ".row .unusual"))
    assert tick["x"] + 2 <= row["x"] + row["width"]
    assert [row["started"][:10] for row in table(tmp_path / "hits.csv")] == [
        "2026-05-02",
        "2026-05-05",
    ]
