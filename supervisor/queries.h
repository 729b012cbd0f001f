/* What is done about each question from a recorder. */
#pragma once

void questions_listen(void);
