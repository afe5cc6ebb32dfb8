"""Learn a cost map from routes on one made-up map, plan on an unseen one, and draw both.

Run as `python scripts/search_a_map.py -o docs/map.png`.
"""

import argparse

import numpy as np

from ioc_imitation.maps import draw_map, learn_map
from ioc_imitation.maps.terrain import colours, excess_costs, expert_routes, terrain

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("-o", "--output", default="map.png")
parser.add_argument("--method", choices=["max-margin", "apprenticeship"], default="max-margin")
parser.add_argument("--size", type=int, choices=[64, 128, 256, 512, 1024], default=256, help="cells a side")
arguments = parser.parse_args()

rng = np.random.default_rng(0)
seen, unseen = terrain(arguments.size, rng), terrain(arguments.size, rng)
drawn, best = expert_routes(seen, 8, rng), expert_routes(unseen, 5, rng)

learned = learn_map(seen, drawn, method=arguments.method)
planned = [learned.route(unseen, route[0], route[-1]) for route in best]

draw_map(
    arguments.output,
    {
        "The map that is learned on": (colours(seen), {"demonstrated": drawn}),
        "An unseen map": (colours(unseen), {"truly cheapest": best, "planned": planned}),
        "Its learned cost, dark where cheap": (learned.costs(unseen), {"planned": planned}),
    },
)
excess = excess_costs(learned, unseen, best).max()
print(f"The planned routes cost at most {excess:.3%} more than the cheapest. Wrote {arguments.output}.")
