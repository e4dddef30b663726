"""python -m paper_figures [observer | asteroids | teachers] --out DIR"""

import argparse
import sys
from pathlib import Path

import gridsocl as gs


def main() -> None:
    parser = argparse.ArgumentParser("python -m paper_figures")
    add = parser.add_argument
    add(
        "paper",
        nargs="?",
        choices=("observer", "asteroids", "teachers"),
        help="default: both papers",
    )
    add("--out", type=Path, default=Path("figures"), help="default: %(default)s")
    add("--best-arm", choices=("inferred", "stated"), default="inferred", help="its payoff range")
    add("--human-scores", type=Path, metavar="FILE", help="one row a game; adds Table 1")
    add("--authors-means", type=Path, metavar="FILE", help="the authors' model means, to compare")
    options = parser.parse_args()

    if options.paper == "teachers" and not options.human_scores:
        parser.error("the teachers' bands are derived from --human-scores FILE")

    import matplotlib

    matplotlib.use("agg")
    from paper_figures import asteroids, human_scores, observer, teachers

    try:
        if options.paper == "teachers":
            games = human_scores.read_published(options.human_scores, "game_type")
            task = gs.asteroids.Task(best_arm=options.best_arm)
            return print(teachers.derive_bands(games, task).round(3).to_string(index=False))
        options.out.mkdir(parents=True, exist_ok=True)
        if options.paper != "asteroids":
            observer.regenerate(options.out)
        if options.paper != "observer":
            asteroids.regenerate(
                options.out, options.best_arm, options.human_scores, options.authors_means
            )
    except (gs.GridsoclError, OSError) as error:
        sys.exit(f"error: {error}")
    print(f"Figures and tables are in {options.out}.")


if __name__ == "__main__":
    main()
