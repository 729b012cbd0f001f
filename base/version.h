#pragma once

#define DLWATCH_VERSION "0.1.0"
