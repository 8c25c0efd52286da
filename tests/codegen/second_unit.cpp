// A second unit with the same embedded weights, which must link.

#include "hostile.hpp"

quiver::weights weights_in_second_unit() { return hostile::embedded_weights().value(); }
