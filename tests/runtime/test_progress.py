import time
from contextlib import closing

from mvps.runtime import progress


def test_redirected_output_gets_periodic_lines(monkeypatch, capsys):
    monkeypatch.setattr(progress, "LOG_INTERVAL", 0.01)
    errors, deadline = "", time.monotonic() + 30
    with closing(progress.Progress(True)) as shown, closing(progress.Progress(False)) as quiet:
        shown.update_estimation(40, 100)
        quiet.start_stage("Hidden")
        while errors.count("Estimating: 40/100 frames\n") < 2:
            assert time.monotonic() < deadline
            time.sleep(0.01)
            errors += capsys.readouterr().err
    assert "Hidden" not in errors
