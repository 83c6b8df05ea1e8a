"""From a URDF to a checked robot. The only importer of Pinocchio."""
