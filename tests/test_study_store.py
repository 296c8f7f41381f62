"""Resuming, refusing, and surviving accidents, here and on several devices and workers."""

import errno
import json
import os
import shutil
import signal
from pathlib import Path

import filelock
import pandas as pd
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster
from study_cases import network, run, small, start

import jaxnet as jn
from jaxnet.studies import backlog, store

STORED = Path(__file__).parent / "stored"


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("compiled")


@pytest.fixture
def eager_chunks(monkeypatch):
    monkeypatch.setattr(store, "_CHUNK_SECONDS", 0)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def stored_rows(folder):
    return sum(pq.read_metadata(path).num_rows for path in folder.glob("chunks/*.parquet"))


def assert_same(results, study, exact=True):
    pd.testing.assert_frame_equal(results.table, run(study).table, check_exact=exact)


def test_more_repeats_extend_and_fewer_lose_nothing(tmp_path):
    run(small(repeats=2), tmp_path)
    results = run(small(), tmp_path)
    assert_same(results, small())
    assert_same(run(small(repeats=3), tmp_path), small(repeats=3))
    assert stored_rows(tmp_path) == 12
    assert_same(jn.load_study(tmp_path), small())
    written = pd.read_csv(tmp_path / "results.csv")
    pd.testing.assert_frame_equal(written, results.table, check_dtype=False, rtol=1e-12)
    summary = pd.read_csv(tmp_path / "summary.csv").query("measure == 'aupr'")
    assert summary["mean"].tolist() == pytest.approx(results.summary()["mean"].tolist())
    assert results.manifest["environments"][0]["device"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seed": 4}, "seed is 3 there, and 4 here"),
        ({"noise": [0.05]}, "noise is"),
        ({"model": network(0.001)}, "model.model is"),
        (
            {"method": jn.Correlation(blocks=[jn.Monomials(2)])},
            "method.Correlation.blocks.0.degree is 1",
        ),
        ({"method": {"Correlation": jn.AugmentedBP()}}, "method.Correlation differs"),
        ({"starts": (0, 3)}, "starts is"),
        ({"dtype": "float32"}, "dtype is float64 there"),
        ({"fpr": 0.2}, "fpr is"),
        ({"skip_targets": ["A"]}, "skip_targets.model is"),
        ({"measure": lambda fit, model: {}}, "measure is"),
    ],
)
def test_a_different_study_is_refused(changes, message, tmp_path):
    run(small(), tmp_path)
    before = contents(tmp_path)
    with pytest.raises(jn.InputError, match=f"holds a different study: .*{message}"):
        run(small(**changes), tmp_path)
    assert contents(tmp_path) == before


def test_labels_in_another_order_are_not_mixed_up(tmp_path):
    models = {"still": network(), "=growing": network(0.1)}
    run(small(model=models), tmp_path)
    assert "\n'=growing," in (tmp_path / "results.csv").read_text()
    with pytest.raises(jn.InputError, match="another order"):
        run(small(model=dict(reversed(models.items()))), tmp_path)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("results.csv", "mine", "has results.csv but no manifest.json"),
        ("manifest.json", '{"name": "an app"}', "no study's manifest"),
        ("manifest.json", "[1", "no study's manifest"),
        ("manifest.json", json.dumps({"format": "jaxnet study", "version": 2}), "newer jaxnet"),
    ],
)
def test_other_files_are_never_overwritten(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(jn.InputError, match=message):
        run(small(), tmp_path)
    assert contents(tmp_path) == {tmp_path / name: text.encode()}


def test_version_1_opens_and_extends(tmp_path):
    folder = shutil.copytree(STORED / "study.v1", tmp_path / "study")
    assert_same(jn.load_study(folder), small(repeats=2), exact=False)
    assert_same(run(small(), folder), small(), exact=False)
    assert stored_rows(folder) == 12


@pytest.mark.usefixtures("eager_chunks")
def test_a_full_disk_loses_one_chunk(tmp_path, monkeypatch):
    write, room = pq.write_table, iter([True, True, False])

    def write_until_full(table, path, **options):
        write(table, path, **options)
        if not next(room):
            os.truncate(path, 100)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(pq, "write_table", write_until_full)
        with pytest.raises(jn.InputError, match="No space left"):
            run(small(), tmp_path)
    assert len(list((tmp_path / "chunks").iterdir())) == 2
    assert_same(run(small(), tmp_path), small())
    assert stored_rows(tmp_path) == 12


def test_an_interrupt_stores_what_is_done(tmp_path):
    def interrupt(state):
        if state.done >= 6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(small(), tmp_path, progress=interrupt)
    assert len(jn.load_study(tmp_path).table) == 6


@pytest.mark.usefixtures("eager_chunks")
def test_damaged_chunks_are_run_again_and_copies_count_once(tmp_path):
    run(small(), tmp_path)
    first, second, *_ = sorted(tmp_path.glob("chunks/*"))
    first.write_bytes(first.read_bytes()[:-20])
    shutil.copy(second, second.with_stem("copy"))
    with pytest.warns(UserWarning, match="is damaged, so its trials are run again"):
        assert_same(run(small(), tmp_path), small())


def test_a_killed_study_resumes_and_a_second_process_waits(tmp_path, cache):
    # The first stops itself in the middle of writing its third chunk.
    first = start(
        f"""
import signal, pyarrow.parquet as pq
from jaxnet.studies import store
store._CHUNK_SECONDS, write, chunks = 0, pq.write_table, []
def stall(table, path, **options):
    write(table, path, **options)
    chunks.append(path)
    if len(chunks) == 3:
        os.truncate(path, 100)
        print("writing", flush=True)
        signal.pause()
pq.write_table = stall
run(small(), {str(tmp_path)!r})""",
        cache,
    )
    try:
        assert first.stdout.readline() == "writing\n", first.stderr.read()
        assert 0 < len(jn.load_study(tmp_path).table) < 12
        with pytest.raises(filelock.Timeout):
            filelock.FileLock(tmp_path / ".lock").acquire(blocking=False)
        with pytest.raises(jn.InputError, match="different study"):
            run(small(seed=4), tmp_path)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("jaxnet.studies.run.inform", lambda _: first.kill())
            results = run(small(), tmp_path, progress=lambda _: None)
    finally:
        first.terminate()
        first.communicate()
    assert first.returncode == -signal.SIGKILL
    assert_same(results, small())
    assert stored_rows(tmp_path) == 12


@pytest.mark.slow
def test_three_devices_give_the_same_table_and_share_the_memory(tmp_path, cache):
    program = f"""
from jaxnet.studies import devices
run(small(repeats=7), {str(tmp_path)!r})
job = devices.Job(small().grid().setups[0], 14, None)
program = devices._program_for(job)
memory = devices.psutil.virtual_memory()._replace(total=3 * program.bytes_per_device)
devices.psutil.virtual_memory = lambda: memory
print(program.lanes, devices._program_for(job).lanes)"""
    out, errors = start(program, cache, JAX_NUM_CPU_DEVICES="3").communicate()
    assert out == "3 2\n", errors
    assert_same(jn.load_study(tmp_path), small(repeats=7), exact=False)


@pytest.mark.slow
def test_a_cluster_outlives_a_worker(tmp_path, cache, monkeypatch):
    monkeypatch.setattr(backlog, "_GROWTH", 1)  # many batches, so that some are in flight
    study, killed = small(repeats=40), []
    settings = {"EQX_ON_ERROR": "nan", "JAX_COMPILATION_CACHE_DIR": str(cache)}
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            env=settings,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        workers = list(client.run(os.getpid).values())

        def kill(state):
            if state.done >= 10 and not killed:
                os.kill(workers[0], signal.SIGKILL)
                killed.append(state.done)

        assert_same(run(study, tmp_path, client=client, progress=kill), study, exact=False)
        assert killed[0] < 80
        assert stored_rows(tmp_path) == 80
        other = small(seed=4)
        assert_same(run(other, client=cluster.scheduler_address), other, exact=False)

        def close(state):
            if state.done > 80:
                cluster.close()

        with pytest.raises(jn.SolveError, match="Lost touch with the Dask scheduler"):
            run(small(repeats=50), tmp_path, client=client, progress=close)
