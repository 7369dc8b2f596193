"""Tune memberships and first-order consequents together, on log loss."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from sphinx_confidence.arrays import Bools, Floats, sigmoid

# Rules are pulled towards one shared consequent, so that a rule with little data stays sensible.
RULE_PENALTY = 100.0
PREMISE_PENALTY = 5.0
ITERATIONS = 120


def tune(
    values: Floats, labels: Bools, shared: Floats, centres: Floats, widths: Floats, ridge: float
) -> tuple[Floats, Floats, Floats]:
    """Centres, widths and consequents [rule, inputs and then the offset], from a start with one `shared` consequent."""
    rules, premises = centres.shape
    design, tested = np.column_stack([values, np.ones(len(values))]), values[:, :premises]
    powers = np.column_stack([tested**2, tested, np.ones(len(values))])
    start = np.concatenate([shared, np.zeros(rules * len(shared)), centres.ravel(), np.log(widths).ravel()])
    edges = np.cumsum([len(shared), rules * len(shared), centres.size])
    penalties = np.repeat([ridge, RULE_PENALTY, PREMISE_PENALTY], [edges[0], edges[1] - edges[0], 2 * centres.size])
    anchor = np.where(np.arange(len(start)) < edges[1], 0, start)

    def unpack(parameters: Floats) -> tuple[Floats, Floats, Floats]:
        common, own, centre, log_width = np.split(parameters, edges)
        return centre.reshape(rules, -1), np.exp(log_width).reshape(rules, -1), common + own.reshape(rules, -1)

    def objective(parameters: Floats) -> tuple[float, Floats]:
        centre, width, consequents = unpack(parameters)
        precision = width**-2
        forms = np.column_stack([-0.5 * precision, centre * precision, -0.5 * (centre**2 * precision).sum(axis=1)])
        strengths, outputs = softmax(forms @ powers.T, axis=0), consequents @ design.T
        odds = (strengths * outputs).sum(axis=0)
        errors = strengths * (sigmoid(odds) - labels)
        by_rule = errors @ design
        squares, sums, counts = np.hsplit((errors * (outputs - odds)) @ powers, [premises, 2 * premises])
        by_centre = (sums - centre * counts) * precision
        by_width = (squares - 2 * centre * sums + centre**2 * counts) * precision
        gradient = np.concatenate([by_rule.sum(axis=0), by_rule.ravel(), by_centre.ravel(), by_width.ravel()])
        pull = penalties * (parameters - anchor)
        return (np.logaddexp(0, odds) - labels * odds).sum() + 0.5 * pull @ (parameters - anchor), gradient + pull

    return unpack(minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": ITERATIONS}).x)
