import numpy as np
import pandas as pd
import pytest

import steepest as library


@pytest.fixture
def waves(steepest):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.lognormal(0, 2, 600), "kind": rng.choice(["a", "b"], 600)})
    table["y"] = np.sin(np.log(table.x)) + (table.kind == "a")
    table.to_csv("waves.csv", index=False)
    return table


def test_a_network_with_no_layers_given_is_the_one_for_tables(steepest, waves):
    options = "--model network --holdout 20% --save model.npz --report page.html --json"
    assert steepest("fit", "waves.csv", "--target", "y", *options.split()).json["success"]
    model = library.load("model.npz")
    assert type(model) is library.NetworkRegressor
    assert model.score(waves, waves.y) > 0.98
    steepest("predict", "model.npz", "waves.csv", "--output", "out.csv")
    assert pd.read_csv("out.csv").iloc[:, -1].to_numpy() == pytest.approx(model.predict(waves))


@pytest.mark.parametrize("option", ["--layers 100", "--method adam", "--learning-rate 0.1"])
def test_layers_or_a_rule_choose_the_plain_network(steepest, waves, option):
    options = f"--model network --holdout none --max-iter 2 --save model.npz {option}"
    steepest("fit", "waves.csv", "--target", "y", *options.split())
    assert library.load("model.npz").hidden_layer_sizes == (100,)
