from bench.report import replace_region, write_region


def test_a_region_is_added_once_and_rewritten_alone(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# Title\n")
    for name, text in [("one", "old"), ("two", "kept"), ("one", "new")]:
        replace_region(name, text, page)
    assert [line for line in page.read_text().splitlines() if line.isalpha()] == ["new", "kept"]


def test_the_table_compares_with_the_fastest_peer_and_marks_losses(tmp_path):
    def run(contestant, seconds, **info):
        info["contestant"] = contestant
        return {"group": "work", "stats": {"min": seconds}, "extra_info": info}

    runs = [
        run("cython", 1.0, target=2),
        run("numba", 2.0, target=0.8, against="cython"),
        run("slow peer", 9.0),
        run("fast peer", 3.0, figures={"log_loss": 0.25}),
    ]
    machine = {"cpu": {}, "machine": "x86", "system": "Linux", "python_version": "3"}
    page = tmp_path / "page.md"
    page.write_text("")
    write_region("demo", {"benchmarks": runs, "machine_info": machine}, page)
    assert "| 3x fast peer | 2x, met |" in page.read_text()
    assert "| **2x slower** than cython | 0.8x, **missed** |" in page.read_text()
    assert "log loss 0.25" in page.read_text()
    assert (tmp_path / "charts" / "demo.svg").exists()
