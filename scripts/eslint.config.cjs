const js = require("@eslint/js");
const globals = require("globals");

const pages = ["crates/api/src/console/assets/*.js"];

module.exports = [
  js.configs.recommended,
  { ignores: pages, languageOptions: { globals: globals.node } },
  // The browser tests also run functions inside a page.
  { files: [...pages, "tests/console/*.mjs"], languageOptions: { globals: globals.browser } },
];
