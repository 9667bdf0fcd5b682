"""`advsieve doctor`: what this machine has, whether its devices agree with the CPU, and how fast they are."""
