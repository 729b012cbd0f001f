/* Defines a target's address, which compares and hashes like a pointer but cannot be followed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef const struct TargetByte *Address;

static inline Address address_of(uint64_t value)
{
    return (Address)(uintptr_t)value;
}

static inline uint64_t address_value(Address address)
{
    return (uintptr_t)address;
}

static inline Address address_add(Address address, int64_t bytes)
{
    return address_of(address_value(address) + (uint64_t)bytes);
}

static inline bool address_within(Address address, Address start, uint64_t size)
{
    return address_value(address) - address_value(start) < size;
}
