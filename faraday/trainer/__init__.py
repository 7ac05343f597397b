"""LoRA training on Megatron-Core. `spec` and `architecture` import without torch."""
