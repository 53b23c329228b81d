/* Marks the bounds of one file's __shared__ variables, so that they can be poisoned between blocks. */
SECTIONS
{
    .bss : { simulator_shared_begin = .; *(.bss .bss.* COMMON) simulator_shared_end = .; }
}
