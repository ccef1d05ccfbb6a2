"""Exported C links from C++, and runs on an Arduino Uno with its weights in flash."""

import re
import shutil
import subprocess

import numpy as np
import pytest

from tests.support.exports import CC, MAIN, loaded, random_file, run

pytestmark = pytest.mark.slow

UNO = ["-mmcu=atmega328p", "-Os", "-Wall", "-Wextra", "-Werror"]
# It prints each action's bits, and the lowest address that the stack has reached.
SKETCH = """
#include <avr/interrupt.h>
#include <avr/sleep.h>
#define ROBOT_HEADER_ONLY
#include "robot.c"
extern uint8_t __heap_start;
static void put(char letter) { while (!(UCSR0A & 1 << UDRE0)); UDR0 = letter; }
static void show(uint32_t bits) {
    put('<');
    for (int shift = 28; shift >= 0; shift -= 4) put('a' + (bits >> shift & 15));
    put('\\n');
}
int main() {
    static robot_state state;
    static float senses[ROBOT_SENSES];
    static union { float real[ROBOT_ACTIONS]; uint32_t bits[ROBOT_ACTIONS]; } actions;
    volatile uint8_t *place = &__heap_start;
    while (place < (uint8_t *)SP - 8) *place++ = 0xA5;
    UCSR0B = 1 << TXEN0;
    robot_reset(&state);
    for (int step = 0; step < 3; step++) {
        for (int n = 0; n < ROBOT_SENSES; n++) senses[n] = (n + step) % 3 * 0.5f;
        robot_step(&state, senses, actions.real);
        for (int n = 0; n < ROBOT_ACTIONS; n++) show(actions.bits[n]);
    }
    for (place = &__heap_start; *place == 0xA5; place++);
    show(place - &__heap_start);
    cli();
    sleep_mode();
}
"""


@pytest.mark.skipif(not shutil.which("c++"), reason="there is no C++ compiler")
def test_the_header_links_from_cpp(tmp_path):
    network = loaded(tmp_path, random_file("dense"))
    network.export(tmp_path / "robot.c")
    (tmp_path / "main.cpp").write_text(MAIN)
    run(tmp_path, *CC, "-c", "robot.c")
    run(tmp_path, "c++", "main.cpp", "robot.o", "-o", "robot")
    senses = np.float32([0.5, 0, -0.5, 1])
    found = np.frombuffer(run(tmp_path, tmp_path / "robot", given=senses.tobytes()), np.float32)
    np.testing.assert_allclose(found, network.step(senses), atol=1e-5)


@pytest.mark.skipif(
    not (shutil.which("avr-g++") and shutil.which("simavr")), reason="needs gcc-avr and simavr"
)
@pytest.mark.parametrize(
    ("kind", "hidden"),
    [("dense", 16), ("dense", 70), ("dense", 400), ("ctrnn", 70), ("neat", 60), ("threshold", 99)],
)
def test_a_network_that_nearly_fills_an_unos_flash_runs_on_it(kind, hidden, tmp_path):
    data = random_file(kind, 11, 2, hidden, scale=0.2)
    if hidden == 400:  # one wide layer
        del data["layers"][1]
    network = loaded(tmp_path, data | {"world": "foraging"})
    network.export(tmp_path / "robot.c")
    (tmp_path / "sketch.cpp").write_text(SKETCH)
    run(tmp_path, "avr-gcc", *UNO, "-std=gnu11", "-c", "robot.c")
    run(tmp_path, "avr-g++", *UNO[:2], "sketch.cpp", "robot.o", "-lm", "-o", "uno.elf")
    command = ["simavr", "-m", "atmega328p", "-f", "16000000", "uno.elf"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    *bits, unused = [
        sum((ord(letter) - ord("a")) << 4 * place for place, letter in enumerate(word[::-1]))
        for word in re.findall("<([a-p]{8})", done.stdout + done.stderr)
    ]
    right = [network.step((np.arange(11) + step) % 3 / 2) for step in range(3)]
    np.testing.assert_allclose(np.uint32(bits).view(np.float32), np.ravel(right), atol=2e-5)
    assert unused > 200  # bytes of RAM, for the rest of the sketch
