from condsum_lib.mixing import Mixer

FLOOR = 1.1


class Unexplored(Mixer):
    def next_rates(self, feedback):
        return {task: FLOOR - seen for task, seen in feedback.exploration.items()}
