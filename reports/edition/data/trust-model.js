window.illposedHeld = [];
