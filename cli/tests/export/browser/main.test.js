// The tests that run in both Chromium and Firefox. One file starts the browser only once.

import "./agreement.js";
import "./estimates.js";
import "./address.js";
import "./layout.js";
import "./lists.js";
import "./strip.js";
import "./sampling.js";
