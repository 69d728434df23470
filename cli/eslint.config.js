import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  {
    files: ["src/**"],
    languageOptions: { globals: globals.browser },
    rules: {
      // Names from a profile must never be read as markup.
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property })),
      ],
      "no-eval": "error",
    },
  },
  {
    files: ["tests/**"],
    languageOptions: { globals: { ...globals.node, ...globals.browser } },
    rules: {
      // These find elements in one step and read them in the next. A redraw in between leaves
      // them with elements that are no longer on the page.
      "no-restricted-properties": [
        "error",
        ...["$", "$$", "$eval", "$$eval"].map((property) => ({ property, message: "Use page.evaluate." })),
      ],
    },
  },
];
