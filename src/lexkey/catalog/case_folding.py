"""Case folding that gives the same text on every version of Python."""

import re

# Every character that Unicode 14 folds lies in these ranges, and they hold none that was added
# later. Unicode never changes how an existing character folds, so only new ones could differ.
_FOLDED_IN_UNICODE_14 = re.compile(
    "["
    r"\u0041-\u0376\u037f\u0386-\u038a\u038c\u038e-\u03a1\u03a3-\u052e\u0531-\u0556\u0587"
    r"\u10a0-\u10c5\u10c7\u10cd\u13f8-\u13fd\u1c80-\u1c88\u1c90-\u1cba\u1cbd-\u1cbf"
    r"\u1e00-\u1f0f\u1f18-\u1f1d\u1f28-\u1f3f\u1f48-\u1f4d\u1f50-\u1f56\u1f59\u1f5b\u1f5d"
    r"\u1f5f-\u1f6f\u1f80-\u1fb4\u1fb6-\u1fc4\u1fc6-\u1fd3\u1fd6-\u1fdb\u1fe2-\u1fec"
    r"\u1ff2-\u1ff4\u1ff6-\u1ffc\u2126-\u2183\u24b6-\u24cf\u2c00-\u2cf2\ua640-\ua69a"
    r"\ua722-\ua7c9\ua7d0\ua7d6-\ua7d8\ua7f5\uab70-\uabbf\ufb00-\ufb06\ufb13-\ufb17"
    r"\uff21-\uff3a\U00010400-\U00010427\U000104b0-\U000104d3\U00010570-\U0001057a"
    r"\U0001057c-\U0001058a\U0001058c-\U00010592\U00010594-\U00010595\U00010c80-\U00010cb2"
    r"\U000118a0-\U000118bf\U00016e40-\U00016e5f\U0001e900-\U0001e921"
    "]+"
)


def fold(text: str) -> str:
    """`str.casefold` as it is in Unicode 14."""
    if text.isascii():
        return text.lower()
    return _FOLDED_IN_UNICODE_14.sub(lambda run: run[0].casefold(), text)
