"""Jack's car rental."""

from typing import Any

import numpy as np

from jaxrl_tab.engine import count
from jaxrl_tab.envs.arguments import number, numbers
from jaxrl_tab.errors import InputError
from jaxrl_tab.mdp import MDP, Labels
from jaxrl_tab.memory import require_room


def jacks_car_rental(
    max_cars: int = 20,
    *,
    max_move: int = 5,
    requests: tuple[float, float] = (3, 4),
    returns: tuple[float, float] = (3, 2),
    price: float = 10.0,
    move_cost: float = 2.0,
    discount: Any = 0.9,
) -> MDP:
    """Example 4.2 of Sutton and Barto: move cars overnight between two sites that rent them out.

    The evening stock `(i, j)` is state `i * (max_cars + 1) + j`. Action `a` moves `a - max_move`
    cars from the first site to the second, and no more than the sender holds. The next day's
    `requests` and then its `returns` are Poisson with these means at the two sites, with no tail
    cut off. Cars beyond `max_cars` vanish. The reward is the day's expected income, less the cost.
    """
    cars, max_move = count("max_cars", max_cars), count("max_move", max_move, 0)
    means = numbers("requests", requests, 0), numbers("returns", returns, 0)
    if any(pair.shape != (2,) for pair in means):
        raise InputError("requests and returns must each be two means, one for each site")
    states, moves = (cars + 1) ** 2, range(-max_move, max_move + 1)
    require_room(
        16 * len(moves) * states**2, f"a rental with {states:,} states", "allow fewer cars"
    )
    evening = np.divmod(np.arange(states)[:, None], cars + 1)
    morning = np.stack([evening[0] - moves, evening[1] + moves])
    (first, first_rented), (second, second_rented) = (
        _day(cars, *site) for site in zip(*means, strict=True)
    )
    i, j = morning.clip(0, cars)
    P = (first[i][..., None] * second[j][..., None, :]).reshape(states, len(moves), states)
    R = number("price", price) * (first_rented[i] + second_rented[j])
    R -= number("move_cost", move_cost) * np.abs(moves)
    allowed = (morning >= 0).all(0)
    return MDP.from_dense(P, R, discount, action_mask=allowed, labels=Labels(actions=moves))


def _day(cars: int, requests: float, returns: float) -> tuple[Any, Any]:
    """For each morning stock of a site: the chances of each evening stock, and the mean rented."""
    stock = np.arange(cars + 1)
    left = _falls(cars, requests)
    # Returns use up empty places as requests use up cars.
    return left @ _falls(cars, returns)[::-1, ::-1], stock - left @ stock


def _falls(cars: int, mean: float) -> Any:
    """The chance `[n, m]` that `max(n - X, 0) = m` for a Poisson `X`."""
    from scipy import special

    stock = np.arange(cars + 1)
    mass = np.exp(special.xlogy(stock, mean) - mean - special.gammaln(stock + 1))
    chances = np.tril(mass[stock[:, None] - stock])
    chances[1:, 0], chances[0, 0] = special.pdtrc(stock[:-1], mean), 1
    return chances
