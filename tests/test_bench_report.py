from bench.report import write_page, write_suite

EMPTY = "<!-- begin summary -->\n| head |\n|---|\n<!-- end summary -->\nThe rest.\n"


def test_a_benchmark_rewrites_its_own_row_alone(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(EMPTY)
    for name, tables in [("one", "old"), ("two", "kept"), ("one", "new")]:
        write_page(name, "How.", tables, page=page)
    rows = [line.split()[1] for line in page.read_text().splitlines()[3:-2]]
    assert rows == ["[One](page/one.md)", "[Two](page/two.md)"]
    assert (tmp_path / "page" / "one.md").read_text().split()[-1] == "new"


def test_the_table_compares_with_the_fastest_peer_and_marks_losses(tmp_path):
    def run(contestant, seconds, **info):
        info["contestant"] = contestant
        return {"group": "work", "stats": {"min": seconds}, "extra_info": info}

    runs = [
        run("cython", 1.0, target=2, limits=[["peak MB", 9.0, 8.0]]),
        run("numba", 2.0, target=0.8, against="cython"),
        run("slow peer", 9.0),
        run("fast peer", 3.0, figures={"log_loss": 0.25}),
    ]
    page = tmp_path / "page.md"
    page.write_text(EMPTY)
    write_suite("demo", "How.", {"benchmarks": runs}, page)
    tables = (tmp_path / "page" / "demo.md").read_text()
    assert "| 3x fast peer | 2x, met | peak MB 9 (at most 8, **missed**) |" in tables
    assert "| **2x slower** than cython | 0.8x, **missed** |" in tables
    assert "log loss 0.25" in tables
    assert (tmp_path / "page" / "demo.svg").exists()
    assert "| 0.5x, 1.75x, 3x | 1 of 3 |" in page.read_text()
    assert "work (numba): 0.5x for 0.8x" in page.read_text()
