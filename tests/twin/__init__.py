"""A naive twin of gridsocl, in plain NumPy. It shares no code with the engine.

It runs a learner's own Python on arrays, and sums over every way the hidden trials may have gone.
Parameters, arm means and hidden Gaussian rewards sit on dense nodes.

| module | its job |
| --- | --- |
| `nodes` | quadrature, and distributions on nodes |
| `learner` | runs a learner's methods, or several learners', for all paths and cells at once |
| `payoffs` | each kind of payoff as a hidden Markov chain |
| `paths` | the tree of all the ways that a block may have gone |
| `posterior` | weighs the paths, and answers the queries |
"""

from tests.twin.nodes import Count, Marginal
from tests.twin.posterior import Twin, solve, solve_averaged
