"""Seeded choices for the generators."""

from random import Random


def given(**fields):
    return {key: value for key, value in fields.items() if value is not None}


class Dice:
    def __init__(self, seed):
        self.random = Random(seed)
        self.spice = 1  # scales `maybe`

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def maybe(self, probability, *choices):
        return self.pick(*choices or [True]) if self.chance(probability * self.spice) else None
