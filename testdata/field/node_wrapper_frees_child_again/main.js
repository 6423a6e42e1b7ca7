globalThis.widgets = require(process.argv.includes("--fixed") ? "./widgets_fixed.node" : "./widgets.node");
