"""Tests the search benchmark itself, because a bug in it would distort every figure."""

import subprocess
import tempfile
import unittest
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from harness import BenchError
from harness.dataset import Dataset, FilteredRecallScorer, RecallScorer, read_datasets
from harness.measure import Result, interpolate_result
from harness.report import find_best_baseline
from harness.resized import ResizedDataset
from harness.summary import format_search_cells
from harness.systems import Hnsw, Nnembed
from harness.workloads import WORKLOADS

REPOSITORY = Path(__file__).resolve().parents[2]
COLLINEAR_ROWS = [[float(x), 1.0] for x in (0, 1, 2, 2, 9)]


def encode_vecs(rows: Sequence[Sequence[float]], dtype: str = "<f4") -> bytes:
    return b"".join(len(row).to_bytes(4, "little") + row.tobytes() for row in np.array(rows, dtype))


class BenchmarkTest(unittest.TestCase):
    def setUp(self) -> None:
        temporary = tempfile.TemporaryDirectory()
        self.addCleanup(temporary.cleanup)
        self.directory = Path(temporary.name)

    def write_dataset(self, name: str, base: bytes, queries: bytes) -> None:
        (self.directory / name).mkdir(exist_ok=True)
        (self.directory / name / "base.fvecs").write_bytes(base)
        (self.directory / name / "query.fvecs").write_bytes(queries)

    def create_dataset(self, base: bytes, metric: str | None = None) -> Dataset:
        self.write_dataset(".", base, encode_vecs([[0.1, 1], [0.1, 1]]))
        return read_datasets(self.directory, metric)[0]

    def test_corrupt_files_raise_specific_errors(self) -> None:
        for content, expected_message in [
            (b"", "contains no rows"),
            (encode_vecs(COLLINEAR_ROWS)[:-1], "row 5 has 11 of its 12 bytes"),
            (encode_vecs(COLLINEAR_ROWS) + encode_vecs([[1, 2, 3]]), "row 6 has length 3, but row 1 has 2"),
            (b"1.0,2.0\n", "is not a .fvecs file"),
            (encode_vecs([[1, 2], [3, np.nan]]), "row 2 contains NaN"),
            (encode_vecs([[1, 2]], "<i4"), "appears to contain integers"),
            (encode_vecs([[1, 2, 3]]), "query.fvecs has 2 dimensions, but base.fvecs 3"),
        ]:
            with self.subTest(expected_message), self.assertRaisesRegex(BenchError, expected_message):
                self.create_dataset(content)

    def test_default_metric_depends_on_row_norms(self) -> None:
        self.assertEqual(self.create_dataset(encode_vecs(COLLINEAR_ROWS)).metric, "l2")
        self.assertEqual(self.create_dataset(encode_vecs([[0.6, 0.8], [1, 0]])).metric, "cosine")

    def test_duplicate_queries_are_dropped(self) -> None:
        self.assertEqual(len(self.create_dataset(encode_vecs(COLLINEAR_ROWS)).queries), 1)

    def test_recall_counts_ties_but_not_duplicates_or_missing_rows(self) -> None:
        scorer = RecallScorer(self.create_dataset(encode_vecs(COLLINEAR_ROWS)), 3)
        for ids, expected_hits in [([0, 1, 2], 3), ([0, 1, 3], 3), ([0, 1, 4], 2), ([0, 0, 0], 1), ([], 0)]:
            self.assertEqual(scorer.compute_recall([ids]), expected_hits / 3)

    def test_only_rows_that_pass_the_filter_count(self) -> None:
        scorer = FilteredRecallScorer(self.create_dataset(encode_vecs(COLLINEAR_ROWS)), 2, filter_modulus=2)
        for ids, expected_hits in [([0, 2], 2), ([0, 1], 1), ([3, 4], 0)]:
            self.assertEqual(scorer.compute_recall([ids]), expected_hits / 2)

    def test_enlarged_dataset_preserves_mean_and_variance(self) -> None:
        base = np.random.default_rng(1).normal(5, [1, 3], size=(3000, 2)).astype(np.float32)
        grown = np.vstack(
            [block for _, block in ResizedDataset("", "l2", base, base, None, 20000).iter_blocks()]
        )
        self.assertEqual(len(grown), 20000)
        self.assertGreater(len(np.unique(grown, axis=0)), 19500)
        np.testing.assert_allclose(grown.mean(axis=0), base.mean(axis=0), rtol=0.03)
        np.testing.assert_allclose(grown.std(axis=0), base.std(axis=0), rtol=0.03)

    def test_each_metric_has_its_own_nearest_row(self) -> None:
        for metric, nearest in [("l2", 0), ("cosine", 1), ("ip", 2)]:
            scorer = RecallScorer(
                self.create_dataset(encode_vecs([[0.3, 1], [0.3, 3], [9, 9], [0, 0]]), metric), 1
            )
            self.assertEqual([row for row in range(4) if scorer.compute_recall([[row]])], [nearest])

    def test_incorrect_ground_truth_file_is_ignored(self) -> None:
        (self.directory / "truth.ivecs").write_bytes(encode_vecs([[4], [4]], "<i4"))
        self.assertEqual(
            RecallScorer(self.create_dataset(encode_vecs(COLLINEAR_ROWS)), 1).compute_recall([[4]]), 0
        )

    def test_pgvector_speed_is_interpolated_at_target_recall(self) -> None:
        system = Hnsw(self.create_dataset(encode_vecs(COLLINEAR_ROWS)), "DEFAULT", 16)
        candidates = system.choose_settings(
            0.95, lambda settings: int(settings["hnsw.ef_search"]) / 45, False
        )
        self.assertEqual([settings["hnsw.ef_search"] for settings in candidates], ["42", "43"])

        below = Result(system, 0.95, candidates[0], 0.94, 1000, 0.001, "Index Scan", 1)
        above = Result(system, 0.95, candidates[1], 0.98, 600, 0.002, "Index Scan", 1)
        at_target = interpolate_result(below, above, 0.95)
        self.assertAlmostEqual(at_target.queries_per_second, 900)
        self.assertIs(find_best_baseline([below, above, at_target], 0.95), at_target)

    def test_summary_reports_missed_target_recall(self) -> None:
        data = self.create_dataset(encode_vecs(COLLINEAR_ROWS))
        nnembed = Result(Nnembed(data, "DEFAULT"), 0.95, {}, 0.93, 3000, 0.001, "Custom Scan", 1)
        baseline = Result(Hnsw(data, "DEFAULT", 16), 0.95, {}, 0.95, 1000, 0.002, "Index Scan", 1)
        cells = format_search_cells([nnembed, baseline], WORKLOADS["search"])
        self.assertEqual(list(cells.values()), ["3.0x (nnembed at 0.930)", "2.0x"])

    def run_bench(self, *variables: str) -> dict[str, list[list[str]]]:
        """Run `make bench`, and group the rows of its tables by their first cell."""
        rng = np.random.default_rng(1)
        # Rows this wide are TOASTed, so both storage modes are measured.
        rows = (rng.normal(size=(3050, 8)) @ rng.normal(size=(8, 600))).tolist()
        self.write_dataset("wide", encode_vecs(rows[50:]), encode_vecs(rows[:50]))
        command = ["make", "bench", f"DATA={self.directory / 'wide'}", "PASSES=1", *variables]
        output = subprocess.run(command, cwd=REPOSITORY, check=True, stdout=subprocess.PIPE, text=True).stdout
        tables: dict[str, list[list[str]]] = {}
        for line in output.splitlines():
            if line.startswith("|"):
                first, *rest = (cell.strip() for cell in line.split("|")[1:-1])
                tables.setdefault(first, []).append(rest)
        return tables

    def test_make_bench_reports_both_systems(self) -> None:
        rows = self.run_bench()
        self.assertEqual(rows["Times better than pgvector"], [["wide", "wide PLAIN"]])
        self.assertEqual([row[0] for row in rows["0.99"]], 6 * ["nnembed", "HNSW m=16", "HNSW m=32"])
        for row in rows["0.99"] + rows["1"]:
            self.assertGreater(float(row[2].split()[0]), 0.95)
        for measure in [
            "1% filter, queries/s at 0.95",
            "Exact search, queries/s",
            "Build speed",
            "Inserts/s",
        ]:
            self.assertRegex(rows[measure][0][1], r"^\d+\.\dx")

    def test_studies_print_their_tables(self) -> None:
        models = self.run_bench("STUDY=models", "DIMS=16", "STEPS=5")
        self.assertEqual([models[f"nnembed {method}"][0][-2] for method in ("pca", "neural")], ["16", "16"])
        growth = self.run_bench("STUDY=growth", "ROWS=2000,6000")
        self.assertGreater(min(map(float, growth["Recall at 0.99"][0][:2])), 0.95)


if __name__ == "__main__":
    unittest.main()
