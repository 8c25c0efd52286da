#pragma once

#include <quiver/ops/activations.hpp>
#include <quiver/ops/causal_conv.hpp>
#include <quiver/ops/conv.hpp>
#include <quiver/ops/copies.hpp>
#include <quiver/ops/elementwise.hpp>
#include <quiver/ops/fused.hpp>
#include <quiver/ops/gather.hpp>
#include <quiver/ops/matmul.hpp>
#include <quiver/ops/movement.hpp>
#include <quiver/ops/normalize.hpp>
#include <quiver/ops/pool.hpp>
#include <quiver/ops/recurrent.hpp>
#include <quiver/ops/reduce.hpp>
#include <quiver/ops/sources.hpp>
#include <quiver/ops/stacked_matmul.hpp>
#include <quiver/ops/winograd.hpp>
