// The whole public API.
#pragma once

#include "hotshape/compare.h"
#include "hotshape/error.h"
#include "hotshape/npy.h"
#include "hotshape/program.h"
#include "hotshape/tensor.h"
