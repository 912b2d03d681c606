"""The task: write numbers as Roman numerals. This draft knows no subtractive pairs, such as IV."""

SYMBOLS = {1000: "M", 500: "D", 100: "C", 50: "L", 10: "X", 5: "V", 1: "I"}
SPECIAL_CASES = {}


def to_roman(number):
    if number in SPECIAL_CASES:
        return SPECIAL_CASES[number]
    numeral = ""
    for value in sorted(SYMBOLS, reverse=True):
        times, number = divmod(number, value)
        numeral += SYMBOLS[value] * times
    return numeral
