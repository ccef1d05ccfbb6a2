"""What the report says of MuJoCo's robots."""

from dataclasses import replace

from mtevo_jax.worlds.common import report

NOTE = " Unless body.healthy_reward is set, training leaves out the reward for staying up."
REPORT = replace(report.REPORT, learning_note=NOTE)
