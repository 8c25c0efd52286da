"""What the models are given: prose, phonemes and photographs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Feed = dict[str, Array]

PROSE = """\
The ferry leaves the harbour at seven, when the tide is high enough to clear the sandbar. Most of its passengers work
on the mainland, and they know each other well enough to travel in silence. In winter the crossing takes fifty minutes,
because the captain goes round the northern rocks rather than between them. A kiosk on the lower deck sells coffee,
newspapers and yesterday's bread. The island has no doctor, so one comes over on Tuesdays with a leather bag and a
bicycle, and sees her patients in the back room of the post office. For many years there has been talk of a bridge.
Engineers have measured the channel twice, and a model of their design stands in the school library, where children
drive toy cars across it. The older people say that a bridge would bring thieves and caravans; the younger ones say
that it would let them stay. Meanwhile the boat is painted every spring, its engine is taken apart and put together
again, and the timetable is printed on the same yellow card as before. When a storm stops the service, the hotel opens
its empty rooms to anyone who is stranded, and the cook makes soup from whatever the fishermen could not sell. Nobody
has ever been sent a bill. By morning the wind has usually dropped, the gulls are back on the slipway, and a queue of
vans is waiting with their lights on. Then the ramp comes down, the mate waves them forward one at a time, and the
whole slow business begins again, as it has on almost every day for a hundred and twelve years."""

PROMPT = "The ferry leaves the harbour at seven, when the tide is high enough to clear"

# "The ferry leaves the harbour at seven, when the tide is high." and "Nobody has ever been sent a bill."
PHONEMES = (
    "ðə fˈɛɹi lˈiːvz ðə hˈɑːɹbɚɹ æt sˈɛvən, wɛn ðə tˈaɪd ɪz hˈaɪ.",  # noqa: RUF001
    "nˈoʊbɑːdi hɐz ˈɛvɚ bˌɪn sˈɛnt ɐ bˈɪl.",  # noqa: RUF001
)


def photographs() -> list[Array]:
    """Four that come with scikit-image, each as a batch of one with ImageNet's size and normalisation."""
    from skimage import data, transform

    def prepared(pixels: Array) -> Array:
        side = min(pixels.shape[:2])
        top, left = ((extent - side) // 2 for extent in pixels.shape[:2])
        small = transform.resize(pixels[top : top + side, left : left + side], (224, 224))
        normalised = (small - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
        return np.ascontiguousarray(normalised.transpose(2, 0, 1)[np.newaxis], np.float32)

    return [prepared(load()) for load in (data.chelsea, data.coffee, data.astronaut, data.rocket)]
