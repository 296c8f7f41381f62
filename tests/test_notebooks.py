"""Each notebook runs at the small size that its "For a quick look" comment gives."""

import pytest
from examples import WITH_NOTEBOOKS, check_example, code_of, name_of


@pytest.mark.usefixtures("float32")
@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.parametrize("path", WITH_NOTEBOOKS, ids=name_of)
def test_notebook_runs(path, capsys, tmp_path, monkeypatch, request):
    if "JAXNET_DATA" in code_of(path):
        monkeypatch.setenv("JAXNET_DATA", str(request.getfixturevalue("public_data").resolve()))
    monkeypatch.chdir(tmp_path)
    check_example(path, capsys)
