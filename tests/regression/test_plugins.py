"""The registry of solvers, and the parameters of a solver in scikit-learn's tools."""

import pickle
import sys

import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import ttalg
from regression_cases import make_objective, regressor, smooth_table
from ttalg.__main__ import main
from ttalg.regression import registry
from ttalg.regression.loop import fit
from ttalg_solvers import ALS, GSVD

WORKING_PLUGIN = "from ttalg_solvers import ALS\nclass Mine(ALS): pass\n"


@pytest.fixture(autouse=True)
def install(tmp_path, monkeypatch):
    """A function that installs a distribution with one solver, for the duration of the test."""
    monkeypatch.setattr(registry, "_registered", {})
    monkeypatch.syspath_prepend(tmp_path)

    def install(distribution, name, source):
        (tmp_path / f"{distribution}.py").write_text(source)
        info = tmp_path / f"{distribution}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {distribution}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[ttalg.solvers]\n{name} = {distribution}:Mine\n")

    yield install
    registry._load_plugin.cache_clear()
    for module in tmp_path.glob("*.py"):
        sys.modules.pop(module.stem, None)


def test_a_plugin_is_listed_before_it_is_imported(install):
    install("acme", "mine", WORKING_PLUGIN)
    assert "mine" in ttalg.available_solvers()
    assert "acme" not in sys.modules
    assert ttalg.get_solver("mine", method="qr").method == "qr"


@pytest.mark.parametrize(
    ("source", "cause"),
    [("import absent_library", "No module named 'absent_library'"), ("Mine = 3", "not a subclass")],
)
def test_a_broken_plugin_names_its_distribution_and_other_solvers_still_load(install, source, cause):
    install("acme", "mine", source)
    with pytest.raises(ImportError, match=f"'mine' of acme .*{cause}"):
        ttalg.get_solver("mine")
    assert ttalg.get_solver("als") == ALS()


def test_a_name_claimed_twice_names_both_owners(install):
    install("acme", "mine", WORKING_PLUGIN)
    install("zenith", "mine", WORKING_PLUGIN)
    with pytest.raises(ValueError, match=r"acme .* and zenith"):
        ttalg.get_solver("mine")


def test_registering_replaces_a_class_but_not_an_installed_solver():
    ttalg.register_solver("mine", ALS)
    ttalg.register_solver("mine", GSVD)
    assert "mine" in ttalg.available_solvers()
    assert ttalg.get_solver("mine") == GSVD()
    with pytest.raises(ValueError, match="belongs to ttalg"):
        ttalg.register_solver("als", GSVD)
    with pytest.raises(TypeError, match="subclass"):
        ttalg.register_solver("other", ALS())


def test_the_demo_shows_every_solver_even_a_broken_one(install, capsys):
    install("acme", "mine", WORKING_PLUGIN)
    install("zenith", "broken", "raise RuntimeError('no licence')")
    main()
    lines = {line.split()[0]: line for line in capsys.readouterr().out.splitlines() if line}
    assert all(float(lines[name].split()[1]) < 0.05 for name in ("als", "dmrg2", "gsvd", "mine"))
    assert "no licence" in lines["broken"]


class DampedALS(ALS):
    damping: float = 0.1


def test_parameters_survive_clone_and_pickle():
    reg = regressor(solver=DampedALS("qr", 0.5)).fit(*smooth_table())
    assert reg.get_params()["solver__damping"] == 0.5
    assert clone(reg).solver == DampedALS("qr", 0.5)
    assert pickle.loads(pickle.dumps(reg)).solver == DampedALS("qr", 0.5)


@pytest.mark.parametrize("solver", ["als", ALS()])
def test_grid_search_sets_the_parameters_of_solvers_and_features(solver):
    grid = {"solver__method": ["qr"], "features__size": [1, 4]}
    search = GridSearchCV(regressor(solver=solver, max_sweeps=3), grid, cv=2).fit(*smooth_table())
    assert search.best_estimator_.solver == ALS("qr")
    assert search.best_estimator_.features.size == 4


def test_the_error_names_a_bad_parameter():
    with pytest.raises(ValueError, match=r"no setting 'speed'.*method"):
        regressor().set_params(solver__speed=1)
    with pytest.raises(ValueError, match="method must be one of"):
        regressor().set_params(solver__method="fast")


def test_each_run_has_its_own_alpha():
    objective = make_objective(*smooth_table(), alpha=0.5, features=[ttalg.features.Legendre(4)] * 3)
    objective.alpha_is_free = True
    _, history = fit(objective, ttalg.get_solver("gsvd"), max_sweeps=2, rng=0)
    assert history[-1].alpha != objective.alpha == 0.5


@pytest.mark.parametrize(
    ("result", "message"), [(lambda core: None, "returned None"), (lambda core: 1j * core, "complex values")]
)
def test_an_update_must_return_a_real_core(result, message):
    class Faulty(ttalg.SweepSolver):
        def update(self, site):
            return result(site.core)

    regressor = ttalg.TTRegressor(ttalg.features.Legendre(2), rank=2, alpha=0.1, solver=Faulty())
    with pytest.raises(TypeError, match=f"Faulty.update, at column 0, .*{message}"):
        regressor.fit([[0, 1], [1, 0], [2, 2]], [1, 2, 4])
