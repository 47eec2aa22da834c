import { createRequire } from "node:module";
import react from "@vitejs/plugin-react";
import { defineConfig } from "vite";

export default defineConfig({
  plugins: [react()],
  resolve: {
    // Its browser build decodes through innerHTML, which the content security policy forbids.
    alias: {
      "decode-named-character-reference": createRequire(import.meta.url).resolve("decode-named-character-reference"),
    },
  },
  build: {
    outDir: "../terret/gateway/static",
    emptyOutDir: true,
    assetsInlineLimit: 0,
    // The first with light-dark().
    target: ["chrome123", "firefox125", "safari17.5"],
  },
});
