"""What the heat sample should compute."""
import numpy as np

STEPS_PER_ROUND = 100


def settled_plate(size, tolerance):
    """The steps that heat should take, and the field after each round."""
    field = np.zeros((size, size), np.float32)
    field[:, 0] = field[-1, size // 2:] = 1
    fields, steps = {0: field}, 0
    while True:
        old, field, steps = field, field.copy(), steps + 1
        field[1:-1, 1:-1] = ((old[1:-1, :-2] + old[1:-1, 2:])
                             + (old[:-2, 1:-1] + old[2:, 1:-1])) / 4
        if steps % STEPS_PER_ROUND == 0:
            fields[steps] = field
            if abs(field - old).max() <= np.float32(tolerance):
                return steps, fields


def shaded(field):
    level = (field * np.float32(765)).astype(int)
    return np.clip(level[..., None] - [0, 255, 510], 0, 255)
