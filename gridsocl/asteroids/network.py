"""A multilayer perceptron in NumPy: ReLU layers, squared error, backpropagation and Adam."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import xarray as xr
from tqdm.auto import tqdm

from gridsocl import hdf5
from gridsocl.engine import Array, one_thread
from gridsocl.files import PathName

Examples = Callable[[Array], tuple[Array, Array]]  # from row numbers to inputs and targets


@dataclass(eq=False)
class Network:
    """A multilayer perceptron with ReLU layers. Call it on inputs over (example, unit).

    Parameters
    ----------
    weights, biases
        For each layer, over (input, output) and over output.
    validation_mse
        The error on the validation set after each epoch of `train`.
    """

    weights: list[Array]
    biases: list[Array]
    validation_mse: list[float] = field(default_factory=list)  # after each epoch

    @classmethod
    def random(cls, sizes: Sequence[int], rng: np.random.Generator) -> "Network":
        """An untrained network.

        Parameters
        ----------
        sizes
            The units in the inputs, each hidden layer and the outputs.
        rng
            A NumPy generator.

        Returns
        -------
        Network
        """
        weights = [rng.normal(0, math.sqrt(1 / n), (n, m)) for n, m in pairwise(sizes)]
        return cls(
            [w.astype(np.float32) for w in weights], [np.zeros(m, np.float32) for m in sizes[1:]]
        )

    @property
    def parameters(self) -> list[Array]:
        """The weights, and then the biases."""
        return self.weights + self.biases

    def _activations(self, inputs: Array) -> list[Array]:
        layers = [inputs]
        for weight, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            layers.append(np.maximum(layers[-1] @ weight + bias, 0))
        return [*layers, layers[-1] @ self.weights[-1] + self.biases[-1]]

    @one_thread()
    def __call__(self, inputs: Array) -> Array:
        return self._activations(inputs)[-1]

    def loss(self, inputs: Array, targets: Array) -> float:
        """The mean squared error.

        Parameters
        ----------
        inputs, targets
            Over (example, unit).

        Returns
        -------
        float
        """
        return float(np.mean(np.square(self(inputs) - targets)))

    def gradients(self, inputs: Array, targets: Array) -> list[Array]:
        """The gradient of `loss`, in the order of `parameters`.

        Parameters
        ----------
        inputs, targets
            Over (example, unit).

        Returns
        -------
        list of ndarray
        """
        layers = self._activations(inputs)
        slope = 2 * (layers[-1] - targets) / targets.size
        by_weight: list[Array] = []
        by_bias: list[Array] = []
        for depth in reversed(range(len(self.weights))):
            by_weight.insert(0, layers[depth].T @ slope)
            by_bias.insert(0, slope.sum(axis=0))
            if depth:
                slope = slope @ self.weights[depth].T * (layers[depth] > 0)
        return by_weight + by_bias

    @one_thread()
    def train(
        self,
        examples: Examples,
        size: int,
        validation: tuple[Array, Array],
        rng: np.random.Generator,
        epochs: int = 20,
        batch: int = 256,
        rate: float = 3e-3,
    ) -> None:
        """Train in place, by Adam on shuffled minibatches, at a rate that falls to zero.

        Parameters
        ----------
        examples, size
            A function from row numbers to inputs and targets, and the number of rows.
        validation
            Inputs and targets, whose loss is kept in `validation_mse`.
        rng
            A NumPy generator, for the shuffling.
        epochs, batch, rate
            The passes over the rows, the rows in a minibatch, and the first step size.
        """
        means = [np.zeros_like(parameter) for parameter in self.parameters]
        squares = [np.zeros_like(parameter) for parameter in self.parameters]
        batches, step = math.ceil(size / batch), 0
        progress = tqdm(range(epochs), "training", unit="epoch", leave=False, disable=None)
        for _ in progress:
            for rows in np.array_split(rng.permutation(size), batches):
                step += 1
                unbiasing = math.sqrt(1 - 0.999**step) / (1 - 0.9**step)
                pace = rate * (1 - (step - 1) / (epochs * batches)) * unbiasing
                gradients = self.gradients(*examples(rows))
                for parameter, mean, square, gradient in zip(
                    self.parameters, means, squares, gradients, strict=True
                ):
                    # A trace keeps a dead unit's averages off the slow subnormal floats.
                    gradient += 1e-15
                    mean += 0.1 * (gradient - mean)
                    square += 0.001 * (gradient * gradient - square)
                    parameter -= pace * mean / (np.sqrt(square) + 1e-8)
            self.validation_mse.append(self.loss(*validation))
            progress.set_postfix(validation_mse=f"{self.validation_mse[-1]:.3f}")

    def save(self, path: PathName) -> None:
        """Write the weights to an HDF5 file that `gridsocl.load` reads.

        Parameters
        ----------
        path
            Where to write. A failed save leaves any old file whole.
        """
        dataset = xr.Dataset({"validation_mse": ("epoch", np.array(self.validation_mse))})
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            dataset[f"weight_{depth}"] = (f"layer_{depth}", f"layer_{depth + 1}"), weight
            dataset[f"bias_{depth}"] = f"layer_{depth + 1}", bias
        hdf5.write(dataset, "network", path)


def network_from(dataset: xr.Dataset) -> Network:
    arrays = hdf5.arrays_of(dataset)
    depths = range(sum(name.startswith("weight_") for name in arrays))
    weights, biases = ([arrays[f"{kind}_{d}"] for d in depths] for kind in ("weight", "bias"))
    return Network(weights, biases, arrays["validation_mse"].tolist())
