#pragma once

// Written by `quiver calibrate`. A graph is planned by it after `g.use_costs(calibrated_costs)`.

#include <quiver/quiver.hpp>

inline constexpr quiver::cost_model calibrated_costs{
    .launch_nanoseconds = 1.0,
    .operations_a_nanosecond = 2.0,
    .steps_a_nanosecond = 3.0,
    .approximations_a_nanosecond = 3.5,
    .bytes_a_nanosecond = 4.0,
    .cached_bytes_a_nanosecond = 5.0,
    .cache_bytes = 6.0,
    .convolution_factor = 0.25,
    .lanes = 7.0,
    .workers = 8.0,
    .block_nanoseconds = 9.0,
    .blocks_at_a_time = 10.0,
    .transfer_nanoseconds = 11.0,
    .link_bytes_a_nanosecond = 12.5,
    .most_extra_bytes = 13000000.0,
};
