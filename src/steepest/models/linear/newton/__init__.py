"""Newton and quasi-Newton steps, for any smooth loss with no penalty or an L2 one."""
