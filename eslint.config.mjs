import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: [".*/", "data/", "dist/", "evaluation/"] },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: "error",
      "no-unused-vars": ["error", { ignoreRestSiblings: true }],
      "no-var": "error",
      "prefer-const": "error",
      // Text from users and DICOM tags stays text.
      "no-restricted-properties": ["error", { property: "innerHTML" }, { property: "outerHTML" }, { property: "insertAdjacentHTML" }],
    },
  },
  {
    files: ["plugin/orthanc_cbir/web/app/**"],
    ignores: ["**/{api,login}.js"],
    rules: { "no-restricted-globals": ["error", { name: "fetch", message: "Requests go through api.js, which adds the token." }] },
  },
  // Orthanc appends this file to the Explorer's own scripts.
  { files: ["**/explorer.js"], languageOptions: { globals: globals.jquery }, rules: { "no-var": "off" } },
];
