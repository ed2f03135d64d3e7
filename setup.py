"""Maps the top-level experiments/ to iape.experiments. All else is in pyproject.toml."""

from setuptools import find_packages, setup

setup(
    packages=[
        *find_packages("src"),
        "iape.experiments",
        *(f"iape.experiments.{name}" for name in find_packages("experiments")),
    ],
    package_dir={"": "src", "iape.experiments": "experiments"},
    package_data={
        "iape": ["py.typed", "experts/*.npz", "experts/*.csv"],
        "iape.games": ["*.npz"],
        "iape.experiments.speed": ["recordings/*/*.npz"],
    },
)
