"""A naive twin of gridsocl, in plain NumPy. It shares no code with the engine.

It runs a learner's own Python on arrays, and sums over every way the hidden trials may have gone.
Parameters, arm means and hidden Gaussian outcomes sit on dense nodes.

| module | its job |
| --- | --- |
| `nodes` | quadrature, and distributions on nodes |
| `jumps` | where learners jump, so that the nodes can stop there |
| `design` | what each row of a table shows, and what it leaves open |
| `arrays` | the arrays that a learner's methods are handed |
| `learner` | runs a learner's methods, or several learners', for all paths and cells at once |
| `diffusion` | the chance of a choice with its time |
| `payoffs` | each kind of payoff as a hidden Markov chain |
| `conjugate` | outcomes with a Dirichlet or a normal-inverse-χ² prior |
| `ledgers` | what each path was paid, and what that says of the means |
| `stages` | the chance that a choice leads to each context |
| `paths` | the tree of all the ways that a block may have gone |
| `blocks` | the queries about one block, and about its rows |
| `posterior` | weighs the paths, and answers the queries about all the blocks |
"""

from tests.twin.nodes import Count, Marginal
from tests.twin.posterior import Twin, solve, solve_averaged
