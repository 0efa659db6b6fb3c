#pragma once

namespace outrider {

// Unmaps the code and constants of the program and its libraries. Most of those that starting has
// touched are never needed again. The rest come back from the page cache as they are used.
void ReleaseStartupPages();

}  // namespace outrider
