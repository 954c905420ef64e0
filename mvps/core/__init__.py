"""The plain types: skeleton, camera, lens, take and poses."""
