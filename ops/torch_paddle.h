// Every operator. Installed programs include this as <torch_paddle/torch_paddle.h>.
#pragma once

#include "bernoulli.h"
#include "cast.h"
#include "compare.h"
#include "fold_in.h"
#include "key.h"
#include "matrix_rank.h"
#include "multi_dot.h"
#include "multinomial.h"
#include "paddle_generator.h"
#include "sample.h"
#include "squeeze.h"
#include "stack.h"
#include "top_p_sampling.h"
#include "unique.h"
